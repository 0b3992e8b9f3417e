//! An SVG of a survey: a map of trees and path, and a side view of a typical shot.

use std::fmt::{self, Write};

use glam::{DVec2, dvec2};
use quick_xml::escape::escape;

use crate::lens::Lens;
use crate::orchard::Shape;
use crate::plan::Survey;
use crate::plan::mission::{Mission, View};
use crate::plan::shot::CLEARANCE_M;
use crate::plan::site::{Site, WIDENING_M};

const WIDTH_PX: f64 = 1000.0;
const MAP_PX: [f64; 2] = [90.0, 720.0];
const SIDE_PX: [f64; 2] = [810.0, 1180.0];
const MARGIN_PX: f64 = 30.0;
const MISSION_COLOURS: [&str; 4] = ["#0b5cad", "#7a3db8", "#00838f", "#444"];
/// With more photos than this, marks for them would hide the path.
const MOST_MARKED_PHOTOS: usize = 2000;
const STYLE: &str = "text{font:15px sans-serif;fill:#222}.head{font-size:19px;font-weight:bold}\
    .tree{fill:#a9d18e;stroke:#5b8c3e;stroke-width:.5}.short{fill:#ffb24d;stroke:#a85c00}\
    .path{fill:none;stroke-width:1.3;stroke-linejoin:round}.sight{stroke:#222;stroke-width:.7;fill:none}\
    .boundary{fill:none;stroke:#222;stroke-dasharray:8 4}.zone{fill:#d3203033;stroke:#d32030;stroke-width:2;stroke-linecap:round}\
    .keepout{fill:#d3203014;stroke:#d32030;stroke-width:.6;stroke-dasharray:4 3}.view{fill:#0b5cad22;stroke:#0b5cad}";

/// Fits metres, right and up, into a band of the page.
struct Panel {
    middle_m: DVec2,
    middle_px: DVec2,
    px_per_m: f64,
}

impl Panel {
    fn fitting(points: impl Iterator<Item = DVec2>, [top, bottom]: [f64; 2]) -> Self {
        let (low, high) =
            points.fold((DVec2::MAX, DVec2::MIN), |(low, high), at| (low.min(at), high.max(at)));
        let px_per_m = (dvec2(WIDTH_PX - 2.0 * MARGIN_PX, bottom - top)
            / (high - low).max(DVec2::ONE))
        .min_element();
        Self {
            middle_m: low.midpoint(high),
            middle_px: dvec2(WIDTH_PX, top + bottom) / 2.0,
            px_per_m,
        }
    }

    fn px(&self, at_m: DVec2) -> DVec2 {
        self.middle_px + (at_m - self.middle_m) * dvec2(self.px_per_m, -self.px_per_m)
    }

    fn line(&self, points: impl IntoIterator<Item = DVec2>) -> String {
        points
            .into_iter()
            .map(|at| self.px(at))
            .fold("M".into(), |path, at| path + &format!("{:.1} {:.1} ", at.x, at.y))
    }
}

/// The number of mission files that a preview was written with.
pub fn missions_in(svg: &str) -> Option<usize> {
    svg.split_once("data-missions=\"")?.1.split_once('"')?.0.parse().ok()
}

pub fn svg(site: &Site, survey: &Survey, lens: &Lens) -> Result<String, fmt::Error> {
    let mut out = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH_PX} 1220" data-missions="{}"><style>{STYLE}</style><rect width="100%" height="100%" fill="white"/>"#,
        survey.missions.len()
    );
    map(&mut out, site, survey)?;
    let mut views: Vec<_> = survey.missions.iter().flat_map(Mission::photos).collect();
    views.sort_by(|a, b| a.range_m.total_cmp(&b.range_m));
    if let Some(typical) = views.get(views.len() / 2) {
        side_view(&mut out, site, typical, lens)?;
    }
    Ok(out + "</svg>\n")
}

fn map(out: &mut String, site: &Site, survey: &Survey) -> fmt::Result {
    let east_north = |at: DVec2| dvec2(at.y, at.x);
    let path =
        |mission: &Mission| mission.path().map(|at| east_north(at.truncate())).collect::<Vec<_>>();
    let crowns = site
        .trees
        .iter()
        .flat_map(|tree| [-1.0, 1.0].map(|side| east_north(tree.at) + side * tree.crown.radius_m));
    let corners = site.boundary.iter().flat_map(Shape::edges).map(|edge| east_north(edge[0]));
    let panel =
        Panel::fitting(crowns.chain(corners).chain(survey.missions.iter().flat_map(path)), MAP_PX);
    writeln!(out, r#"<text class="head" x="{MARGIN_PX}" y="34">Map, north up</text>"#)?;
    writeln!(
        out,
        r#"<text x="{MARGIN_PX}" y="58">Each mission has its own colour. Ticks point from each photo to its tree. Orange trees miss photos. Red is excluded.</text>"#
    )?;

    writeln!(
        out,
        r#"<clipPath id="map"><rect y="70" width="100%" height="665"/></clipPath><g clip-path="url(#map)">"#
    )?;
    for (index, tree) in site.trees.iter().enumerate() {
        let is_short =
            survey.shortfalls.binary_search_by_key(&index, |shortfall| shortfall.tree).is_ok();
        let (class, DVec2 { x, y }) =
            (if is_short { "short" } else { "tree" }, panel.px(east_north(tree.at)));
        let (radius, id) =
            (tree.crown.radius_m * panel.px_per_m, escape(tree.id.replace(char::is_control, " ")));
        writeln!(
            out,
            r#"<circle class="{class}" cx="{x:.1}" cy="{y:.1}" r="{radius:.1}"><title>{id}</title></circle>"#
        )?;
    }
    for (class, shapes) in [("boundary", &site.boundary), ("zone", &site.exclusions)] {
        for shape in shapes {
            let rings: String = shape
                .map(east_north)
                .loops()
                .into_iter()
                .map(|ring| panel.line(ring) + "Z")
                .collect();
            writeln!(out, r#"<path class="{class}" fill-rule="evenodd" d="{rings}"/>"#)?;
        }
    }
    let is_marked = survey.missions.iter().flat_map(Mission::photos).count() <= MOST_MARKED_PHOTOS;
    for (mission, colour) in survey.missions.iter().zip(MISSION_COLOURS.iter().cycle()) {
        writeln!(
            out,
            r#"<path class="path" stroke="{colour}" d="{}"/>"#,
            panel.line(path(mission))
        )?;
        let tick = |view: &View| {
            panel.line(
                [view.camera, view.camera.lerp(view.target, 0.25)]
                    .map(|at| east_north(at.truncate())),
            )
        };
        let ticks: String = mission.photos().filter(|_| is_marked).map(tick).collect();
        writeln!(out, r#"<path class="sight" stroke-linecap="round" d="{ticks}"/>"#)?;
    }
    let DVec2 { x, y } = panel.px(DVec2::ZERO);
    writeln!(
        out,
        r##"</g><circle cx="{x:.1}" cy="{y:.1}" r="11" fill="#fff" stroke="#222"/><text x="{x:.1}" y="{:.1}" text-anchor="middle">H</text>"##,
        y + 5.0
    )?;
    let bar_m = 10f64.powf((300.0 / panel.px_per_m).log10().floor());
    writeln!(
        out,
        r#"<path class="sight" d="M{MARGIN_PX} 736v6h{:.1}v-6"/><text x="{MARGIN_PX}" y="730">{bar_m} m</text>"#,
        bar_m * panel.px_per_m
    )
}

fn side_view(out: &mut String, site: &Site, view: &View, lens: &Lens) -> fmt::Result {
    let (subject, ahead) =
        (&site.trees[view.tree], DVec2::from_angle(view.heading_deg.to_radians()));
    let along_m = |at: DVec2| (at - view.camera.truncate()).dot(ahead);
    let [behind_m, beyond_m] = [-6.0, along_m(subject.at) + subject.crown.radius_m + 7.0];
    let is_cut = |at: DVec2, radius_m: f64| {
        ahead.perp_dot(at - view.camera.truncate()).abs() < radius_m + WIDENING_M
    };
    let trees: Vec<_> = site
        .trees
        .iter()
        .filter(|tree| {
            (behind_m..beyond_m).contains(&along_m(tree.at)) && is_cut(tree.at, tree.crown.radius_m)
        })
        .collect();
    let camera = dvec2(0.0, view.camera.z);
    let extents = trees.iter().flat_map(|tree| {
        let reach_m = tree.crown.radius_m + WIDENING_M;
        [
            dvec2(along_m(tree.at) - reach_m, tree.ground_m),
            dvec2(along_m(tree.at) + reach_m, tree.top_m() + CLEARANCE_M),
        ]
    });
    let panel = Panel::fitting(extents.chain([camera + dvec2(-1.0, 1.0)]), SIDE_PX);
    writeln!(
        out,
        r#"<text class="head" x="{MARGIN_PX}" y="778">A typical shot, from the side: tree {}</text>"#,
        escape(subject.id.replace(char::is_control, " "))
    )?;
    writeln!(
        out,
        r#"<text x="{MARGIN_PX}" y="801">{:.0}° down, {:.1} m over the treetop, {:.0} px a fruit. The path stays out of the red: {WIDENING_M} m round and {CLEARANCE_M} m above each crown.</text>"#,
        -view.pitch_deg(),
        view.camera.z - subject.top_m(),
        lens.fruit_px(view.range_m)
    )?;

    for tree in &trees {
        let (foot, crown) = (dvec2(along_m(tree.at), tree.ground_m), tree.crown);
        let keepout = [(-1.0, 0.0), (-1.0, 1.0), (1.0, 1.0), (1.0, 0.0)].map(|(side, up)| {
            foot + dvec2(side * (crown.radius_m + WIDENING_M), up * (crown.top_m() + CLEARANCE_M))
        });
        let dome = (0..=24).map(|step| {
            let outward = DVec2::from_angle(f64::from(step) * std::f64::consts::PI / 24.0);
            foot + dvec2(0.0, crown.trunk_m) + outward * dvec2(crown.radius_m, crown.height_m)
        });
        let trunk = panel.line([foot, foot + dvec2(0.0, crown.trunk_m)]);
        writeln!(
            out,
            r##"<path class="keepout" d="{}"/><path class="tree" d="{}Z"/><path stroke="#6b4a2b" stroke-width="6" d="{trunk}"/>"##,
            panel.line(keepout),
            panel.line(dome)
        )?;
    }
    let ground = (0..=20).map(|step| {
        let along_m = behind_m + (beyond_m - behind_m) * f64::from(step) / 20.0;
        dvec2(along_m, site.ground.height_m(view.camera.truncate() + ahead * along_m))
    });
    let edge = |side: f64| {
        camera
            + DVec2::from_angle((view.pitch_deg() + side * lens.vfov_deg() / 2.0).to_radians())
                * view.range_m
                * 1.15
    };
    let DVec2 { x, y } = panel.px(camera);
    writeln!(
        out,
        r##"<path class="sight" d="{}"/><path class="view" d="{}Z"/><circle cx="{x:.1}" cy="{y:.1}" r="6" fill="#0b5cad"/>"##,
        panel.line(ground),
        panel.line([edge(-1.0), camera, edge(1.0)])
    )
}
