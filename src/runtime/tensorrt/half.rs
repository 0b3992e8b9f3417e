//! Rewrites a graph to compute in FP16. TensorRT 11 has no flag for that, so it goes in the graph.

use std::collections::HashSet;

use anyhow::{Context, Result};
use prost::Message;
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{AttributeProto, NodeProto, TensorProto};
use tract_onnx::prelude::f16;

use crate::runtime::graph;

const FLOAT: i32 = DataType::Float as i32;
const HALF: i32 = DataType::Float16 as i32;

/// The input stays bytes and the outputs stay FP32.
pub fn in_half_precision(onnx: &[u8]) -> Result<Vec<u8>> {
    let mut model = graph::decode(onnx)?;
    let graph = model.graph.as_mut().context("no graph")?;
    graph.value_info.clear();

    // ONNX defines a resize's scales as FP32.
    let resizes = graph.node.iter().filter(|node| node.op_type == "Resize");
    let scales: HashSet<String> = resizes.filter_map(|node| node.input.get(2).cloned()).collect();
    graph.initializer.iter_mut().filter(|tensor| !scales.contains(&tensor.name)).for_each(halve);

    let outputs: Vec<String> = graph.output.iter().map(|output| output.name.clone()).collect();
    let inner = |name: &str| format!("{name}.fp16");
    for node in
        graph.node.iter_mut().filter(|node| !node.output.iter().any(|name| scales.contains(name)))
    {
        for attribute in &mut node.attribute {
            attribute.t.iter_mut().for_each(halve);
            if node.op_type == "Cast" && attribute.name == "to" && attribute.i == i64::from(FLOAT) {
                attribute.i = HALF.into();
            }
        }
        for name in
            node.input.iter_mut().chain(&mut node.output).filter(|name| outputs.contains(name))
        {
            *name = inner(name);
        }
    }
    graph.node.extend(outputs.iter().map(|name| NodeProto {
        op_type: "Cast".into(),
        name: format!("{name}.fp32"),
        input: vec![inner(name)],
        output: vec![name.clone()],
        attribute: vec![AttributeProto {
            name: "to".into(),
            r#type: AttributeType::Int as i32,
            i: FLOAT.into(),
            ..AttributeProto::default()
        }],
        ..NodeProto::default()
    }));
    Ok(model.encode_to_vec())
}

fn halve(tensor: &mut TensorProto) {
    if tensor.data_type == FLOAT {
        let raw = tensor.raw_data.as_chunks::<4>().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
        let values = raw.chain(tensor.float_data.drain(..));
        tensor.raw_data = values.flat_map(|value| f16::from_f32(value).to_le_bytes()).collect();
        tensor.data_type = HALF;
    }
}
