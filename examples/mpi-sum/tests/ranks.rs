use std::process::Command;

#[test]
fn every_rank_of_one_two_or_three_gets_the_true_sum() {
    for ranks in 1..=3 {
        let output = Command::new("mpirun")
            // The ranks are on this machine, which may be a container with few cores and only root.
            .args(["--oversubscribe", "--allow-run-as-root", "--mca", "btl", "self,vader"])
            .args(["-n", &ranks.to_string(), env!("CARGO_BIN_EXE_mpi-sum")])
            .output()
            .expect("`mpirun` should start: install Open MPI");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let (lines, sum) = (String::from_utf8(output.stdout).unwrap(), 0.1_f64.to_bits());
        let right = lines.lines().filter(|line| line.ends_with(&format!("sum 0.1 ({sum:#x})")));
        assert_eq!(right.count(), ranks, "{lines}");
    }
}
