//! Map features from GeoJSON, KML and KMZ.

use std::path::Path;

use anyhow::{Context, Result, bail};
use roxmltree::Node;
use serde_json::Value;

use super::table::Record;
use crate::orchard::Shape;

/// Longitude, latitude and perhaps a height, unchecked.
#[derive(Clone, Copy, PartialEq)]
pub struct Coordinate {
    pub lon: f64,
    pub lat: f64,
    pub height_m: Option<f64>,
}

pub struct Feature {
    pub record: Record,
    pub shapes: Vec<Shape<Coordinate>>,
}

pub enum Contents {
    Features(Vec<Feature>),
    OtherText(String),
}

pub fn read(path: &Path) -> Result<Contents> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    Ok(Contents::Features(match extension.to_str() {
        Some("geojson" | "json") => geojson(&super::read_text(path)?)?,
        Some("kml") => kml(&super::read_text(path)?)?,
        Some("kmz") => {
            let mut archive = zip::ZipArchive::new(std::fs::File::open(path)?)?;
            kml(&super::text_of(archive.by_name("doc.kml").context("no doc.kml in it")?)?)?
        }
        _ => return Ok(Contents::OtherText(super::read_text(path)?)),
    }))
}

fn coordinate(numbers: Option<Vec<f64>>) -> Result<Coordinate> {
    match numbers.as_deref() {
        Some(&[lon, lat, ref rest @ ..]) if rest.len() <= 2 => {
            Ok(Coordinate { lon, lat, height_m: rest.first().copied() })
        }
        _ => bail!("a coordinate is not a longitude and a latitude"),
    }
}

fn polygon(mut rings: Vec<Vec<Coordinate>>) -> Shape<Coordinate> {
    for ring in &mut rings {
        ring.dedup();
        if ring.len() > 1 && ring.first() == ring.last() {
            ring.pop();
        }
    }
    Shape::Polygon(rings)
}

fn geojson(text: &str) -> Result<Vec<Feature>> {
    let root: Value = serde_json::from_str(text).context("not GeoJSON")?;
    let features = root["features"].as_array().map_or(std::slice::from_ref(&root), Vec::as_slice);
    let feature = |(feature, number): (&Value, usize)| {
        let position = format!("feature {number}");
        let as_text = |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(text) => text.trim().into(),
            other => other.to_string(),
        };
        let properties = feature["properties"].as_object().into_iter().flatten();
        let mut fields: Vec<_> =
            properties.map(|(name, value)| (name.clone(), as_text(value))).collect();
        fields.push(("feature id".into(), as_text(&feature["id"])));
        let shapes =
            geojson_shapes(feature.get("geometry").unwrap_or(feature)).context(position.clone())?;
        Ok(Feature { record: Record { position, fields }, shapes })
    };
    features.iter().zip(1..).map(feature).collect()
}

fn geojson_shapes(geometry: &Value) -> Result<Vec<Shape<Coordinate>>> {
    fn each<T>(list: &Value, read: impl Fn(&Value) -> Result<T>) -> Result<Vec<T>> {
        list.as_array()
            .context("its coordinates are not nested as its type needs")?
            .iter()
            .map(read)
            .collect()
    }
    let position = |value: &Value| coordinate(serde_json::from_value(value.clone()).ok());
    let point = |value: &Value| Ok(Shape::Line(vec![position(value)?]));
    let line = |value: &Value| Ok(Shape::Line(each(value, position)?));
    let area = |value: &Value| Ok(polygon(each(value, |ring| each(ring, position))?));
    let coordinates = &geometry["coordinates"];
    match geometry["type"].as_str().unwrap_or_default() {
        "Point" => Ok(vec![point(coordinates)?]),
        "LineString" => Ok(vec![line(coordinates)?]),
        "Polygon" => Ok(vec![area(coordinates)?]),
        "MultiPoint" => each(coordinates, point),
        "MultiLineString" => each(coordinates, line),
        "MultiPolygon" => each(coordinates, area),
        "GeometryCollection" => Ok(each(&geometry["geometries"], geojson_shapes)?.concat()),
        _ => bail!("it has no geometry"),
    }
}

fn kml(text: &str) -> Result<Vec<Feature>> {
    let document = roxmltree::Document::parse(text.trim_start()).context("not KML")?;
    let placemarks = document.descendants().filter(|node| node.tag_name().name() == "Placemark");
    let feature = |(placemark, number): (Node, usize)| {
        let position = format!("placemark {number}");
        let (mut fields, mut shapes) = (Vec::new(), Vec::new());
        for node in placemark.descendants() {
            let words = || {
                node.descendants()
                    .filter(Node::is_text)
                    .filter_map(|part| part.text())
                    .collect::<String>()
            };
            let name = node.attribute("name").unwrap_or_default().to_owned();
            let lists = || kml_coordinates(node).context(position.clone());
            match node.tag_name().name() {
                "name" => fields.push(("name".into(), words().trim().into())),
                "SimpleData" => fields.push((name, words().trim().into())),
                "value" => {
                    let name =
                        node.parent().and_then(|data| data.attribute("name")).unwrap_or_default();
                    fields.push((name.into(), words().trim().into()));
                }
                "Point" | "LineString" => shapes.extend(lists()?.into_iter().map(Shape::Line)),
                "Polygon" => shapes.push(polygon(lists()?)),
                _ => {}
            }
        }
        anyhow::ensure!(!shapes.is_empty(), "{position}: it has no point, line or polygon");
        Ok(Feature { record: Record { position, fields }, shapes })
    };
    placemarks.zip(1..).map(feature).collect()
}

fn kml_coordinates(geometry: Node) -> Result<Vec<Vec<Coordinate>>> {
    let list = |node: Node| {
        // Some programs put spaces after the commas inside a coordinate.
        let tight =
            node.text().unwrap_or_default().split(',').map(str::trim).collect::<Vec<_>>().join(",");
        let numbers = |tuple: &str| tuple.split(',').map(|number| number.parse().ok()).collect();
        tight.split_whitespace().map(|tuple| coordinate(numbers(tuple))).collect()
    };
    geometry
        .descendants()
        .filter(|node| node.tag_name().name() == "coordinates")
        .map(list)
        .collect()
}
