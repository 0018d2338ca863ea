//! ONNX's own cases.

use serde_json::{Value, from_value};
use warpsmith::Result;
use warpsmith::conv::Geometry;

use crate::common::{gpu, vectors};
use crate::plan::{forced, forward};

/// One case: its name, attributes, inputs and output.
pub struct Case(Value);

impl Case {
    /// All cases of an operator. There is at least one.
    pub fn all(operator: &str) -> Vec<Self> {
        let mut cases: Vec<Value> = serde_json::from_str(&vectors("onnx_conv.json")).unwrap();
        cases.retain(|case| case["op"] == operator);
        assert!(!cases.is_empty());
        cases.into_iter().map(Self).collect()
    }

    pub fn name(&self) -> &Value {
        &self.0["name"]
    }

    /// The sides and the elements of input `i`.
    pub fn input(&self, i: usize) -> (Vec<usize>, Vec<f32>) {
        let input = &self.0["inputs"][i];
        (from_value(input["shape"].clone()).unwrap(), from_value(input["data"].clone()).unwrap())
    }

    pub fn output(&self) -> Vec<f32> {
        from_value(self.0["output"]["data"].clone()).unwrap()
    }

    /// `geometry` with the case's strides, dilations and padding.
    pub fn configure(&self, geometry: Geometry) -> Geometry {
        let attribute = |name: &str| self.0["attributes"][name].clone();
        let [top, left, bottom, right] = from_value(attribute("pads")).unwrap_or([0; 4]);
        let mut geometry = geometry
            .stride(from_value(attribute("strides")).unwrap_or([1; 2]))
            .dilation(from_value(attribute("dilations")).unwrap_or([1; 2]))
            .padding_per_side([[top, bottom], [left, right]]);
        if attribute("auto_pad") == "SAME_LOWER" {
            let Geometry { image, window, stride, dilation, .. } = geometry;
            geometry.padding = [0, 1].map(|i| {
                let last_corner = (image[i] - 1) / stride[i] * stride[i];
                let zeros =
                    (last_corner + (window[i] - 1) * dilation[i] + 1).saturating_sub(image[i]);
                [zeros.div_ceil(2), zeros / 2]
            });
        }
        geometry
    }
}

#[test]
#[ignore = "needs WARPSMITH_VECTORS"]
fn the_col2im_cases_pass() -> Result<()> {
    for case in Case::all("Col2Im") {
        // With one image, ONNX's `[N, C * R * S, P * Q]` is our matrix.
        let (sides, matrix) = case.input(0);
        let [[h, w], [r, s]] = [1, 2].map(|i| [0, 1].map(|j| case.input(i).1[j] as usize));
        let shape =
            case.configure(Geometry::new([1, sides[1] / (r * s), h, w], [1, r, s])).check()?;
        let images = gpu().col2im(&shape, &gpu().upload(&matrix)?)?;
        assert_eq!(gpu().download(&images)?, case.output(), "{}", case.name());
    }
    Ok(())
}

#[test]
#[ignore = "needs WARPSMITH_VECTORS"]
fn the_conv_cases_pass() -> Result<()> {
    for case in Case::all("Conv") {
        let ((sides, images), (taps, filter)) = (case.input(0), case.input(1));
        let geometry = Geometry::new(sides.try_into().unwrap(), [taps[0], taps[2], taps[3]]);
        let shape = case.configure(geometry).check()?;
        let filter = gpu().to_csr(shape.filter_size(), &gpu().upload(&filter)?)?;
        let images = gpu().upload(&images)?;
        for options in forced() {
            let plan = gpu().conv2d_with(&shape, &filter, options)?;
            assert_eq!(forward(&plan, &images)?, case.output(), "{}, {options:?}", case.name());
        }
        let matrix = gpu().im2col(&shape, &images)?;
        let features = gpu().reorg(&shape, &gpu().filter_product(&shape, &filter, &matrix)?)?;
        assert_eq!(gpu().download(&features)?, case.output(), "{}", case.name());
    }
    Ok(())
}
