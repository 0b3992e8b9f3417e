//! Reads ONNX files, and checks that they have the shapes that the stages need.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::dimension::Value as Dimension;
use tract_onnx::pb::type_proto::Value as Type;
use tract_onnx::pb::{ModelProto, ValueInfoProto};
use tract_onnx::prelude::Framework;

use crate::digest::sha256_hex;
use crate::vision::network::{MapShape, Signature};
use crate::vision::{density, detection};

pub struct Graph {
    /// What to call it in messages.
    pub name: String,
    pub bytes: Cow<'static, [u8]>,
    pub hash: String,
    pub signature: Signature,
}

pub struct Graphs {
    pub detector: Graph,
    /// `None` when the detector has a density head of its own.
    pub density: Option<Graph>,
}

macro_rules! built_in {
    ($file:literal) => {
        Graph::parse(
            concat!("the built-in ", $file).into(),
            include_bytes!(concat!("../../models/", $file)).as_slice().into(),
        )
    };
}

impl Graphs {
    /// `models` is `default`, `fast`, or a folder with `detector.onnx` and `density.onnx`, or else
    /// with `fast.onnx`.
    pub fn load(models: &Path) -> Result<Self> {
        let in_folder = |file: &str| Graph::read(&models.join(file));
        let (detector, density) = match models.to_str() {
            Some("default") => (built_in!("detector.onnx")?, Some(built_in!("density.onnx")?)),
            Some("fast") => (built_in!("fast.onnx")?, None),
            _ if !models.is_dir() => {
                bail!(
                    "{}: no such folder of models; the built-in ones are `default` and `fast`",
                    models.display()
                )
            }
            _ if models.join("fast.onnx").exists() && !models.join("detector.onnx").exists() => {
                (in_folder("fast.onnx")?, None)
            }
            _ => (in_folder("detector.onnx")?, Some(in_folder("density.onnx")?)),
        };

        let is_boxes = |map: &&MapShape| {
            map.channels == detection::BOX_CHANNELS
                && detection::COARSEST_STRIDE_PX.is_multiple_of(map.stride_px)
        };
        let (boxes, others): (Vec<_>, Vec<_>) =
            detector.signature.outputs.iter().partition(is_boxes);
        ensure!(
            !boxes.is_empty() && (density.is_none() || others.is_empty()),
            "{}: wrong shape for a detector, whose outputs have {} channels at strides up to 32",
            detector.name,
            detection::BOX_CHANNELS
        );
        let (name, maps) = match &density {
            Some(density) => (&density.name, density.signature.outputs.iter().collect()),
            None => (&detector.name, others),
        };
        ensure!(
            maps == [&density::SHAPE],
            "{name}: wrong shape for a density map, which is one output of 1 channel at stride 8"
        );
        Ok(Self { detector, density })
    }
}

impl Graph {
    fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let bytes = std::fs::read(path).context(name.clone())?;
        Self::parse(name, bytes.into())
    }

    pub fn parse(name: String, bytes: Cow<'static, [u8]>) -> Result<Self> {
        let signature = decode(&bytes).and_then(|model| signature(&model)).context(name.clone())?;
        Ok(Self { name, hash: sha256_hex(&bytes), bytes, signature })
    }
}

pub fn decode(mut bytes: &[u8]) -> Result<ModelProto> {
    tract_onnx::onnx().proto_model_for_read(&mut bytes).map_err(|_| anyhow!("not an ONNX model"))
}

fn signature(model: &ModelProto) -> Result<Signature> {
    let graph = model.graph.as_ref().context("not an ONNX model")?;
    let [input] = &graph.input[..] else {
        bail!("wrong shape: it has {} inputs, where one is needed", graph.input.len());
    };
    let window_px = match shape(input, DataType::Uint8)?[..] {
        [1, 3, side, width] if side == width && (256..=2048).contains(&side) && side % 32 == 0 => {
            side
        }
        ref other => {
            bail!("wrong shape: the input is {other:?}, not a window like [1, 3, 1024, 1024]")
        }
    };
    let map = |output: &ValueInfoProto| match shape(output, DataType::Float)?[..] {
        [1, channels, side, width] if side == width && side > 0 && window_px % side == 0 => {
            Ok(MapShape { channels: channels as usize, stride_px: (window_px / side) as u32 })
        }
        ref other => {
            bail!("wrong shape: output `{}` is {other:?}, not a map of the window", output.name)
        }
    };
    ensure!(!graph.output.is_empty(), "wrong shape: it has no outputs");
    let outputs = graph.output.iter().map(map).collect::<Result<_>>()?;
    Ok(Signature { window_px: window_px as u32, outputs })
}

/// Sizes that are not fixed come back as -1.
fn shape(value: &ValueInfoProto, wanted: DataType) -> Result<Vec<i64>> {
    let Some(Type::TensorType(tensor)) = value.r#type.as_ref().and_then(|t| t.value.as_ref())
    else {
        bail!("wrong shape: `{}` is not a tensor", value.name);
    };
    let dimensions = tensor.shape.iter().flat_map(|shape| &shape.dim);
    let sizes = dimensions.map(|dimension| match dimension.value {
        Some(Dimension::DimValue(size)) => size,
        _ => -1,
    });
    let sizes: Vec<_> = sizes.collect();
    ensure!(
        tensor.elem_type == wanted as i32,
        "wrong shape or type: `{}` is {sizes:?} and not of type {}",
        value.name,
        wanted.as_str_name()
    );
    Ok(sizes)
}
