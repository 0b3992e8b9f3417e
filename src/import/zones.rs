//! Boundaries and exclusion zones.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::features::{self, Contents, Coordinate};
use crate::orchard::{MOST_RANGE_M, Shape};
use crate::pose::{LocalFrame, Place};

/// Routing time grows with the square of this.
const MOST_CORNERS: usize = 2000;

/// A place within range of `near`, or the likely reason why it is not.
pub(super) fn place_near(lat: f64, lon: f64, near: Option<Place>) -> Result<Place> {
    let distance_m =
        |place| near.map_or(0.0, |near| LocalFrame::new(near).north_east_m(place).length());
    let is_near = |place: &Place| distance_m(*place) <= MOST_RANGE_M;
    match (Place::checked(lat, lon), Place::checked(lon, lat).filter(is_near)) {
        (Some(place), _) if is_near(&place) => Ok(place),
        (_, Some(_)) => bail!("latitude {lat} and longitude {lon} look swapped"),
        (Some(place), None) => {
            bail!(
                "{lat}, {lon} is {:.0} km from home, and the limit is {} km",
                distance_m(place) / 1e3,
                MOST_RANGE_M / 1e3
            )
        }
        (None, None) => bail!("{lat}, {lon} is not a latitude and longitude in degrees"),
    }
}

/// Every point, line and polygon in a file.
pub fn read(path: &Path, home: Option<Place>) -> Result<Vec<Shape>> {
    let read = || {
        let Contents::Features(features) = features::read(path)? else {
            bail!("the name must end in .geojson, .kml or .kmz");
        };
        let (mut shapes, mut corners) = (Vec::new(), 0);
        for feature in features {
            for shape in feature.shapes {
                let (points, least) = match &shape {
                    Shape::Line(points) => (std::slice::from_ref(points), 1),
                    Shape::Polygon(rings) => (&rings[..], 3),
                };
                let position = &feature.record.position;
                ensure!(
                    !points.is_empty() && points.iter().all(|ring| ring.len() >= least),
                    "{position}: too few points"
                );
                for point in points.iter().flatten() {
                    place_near(point.lat, point.lon, home).context(position.clone())?;
                    corners += 1;
                }
                shapes.push(shape.map(|Coordinate { lat, lon, .. }| Place { lat, lon }));
            }
        }
        ensure!(!shapes.is_empty(), "no shapes in it");
        ensure!(
            corners <= MOST_CORNERS,
            "{corners} corners, and the limit is {MOST_CORNERS}; simplify the shapes"
        );
        Ok(shapes)
    };
    read().with_context(|| path.display().to_string())
}

/// The polygons in a file; a line that closes on itself is one too.
pub fn read_boundary(path: &Path, home: Option<Place>) -> Result<Vec<Shape>> {
    let area = |shape| match shape {
        Shape::Line(points) if points.len() > 3 && points.first() == points.last() => {
            Some(Shape::Polygon(vec![points[1..].to_vec()]))
        }
        Shape::Line(_) => None,
        polygon => Some(polygon),
    };
    let polygons: Vec<_> = read(path, home)?.into_iter().filter_map(area).collect();
    ensure!(!polygons.is_empty(), "{}: no polygon in it", path.display());
    Ok(polygons)
}
