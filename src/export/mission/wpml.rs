//! DJI's WPML 1.0.2: a `.kmz` that holds an editable template and the route that is flown.

use std::io::{Cursor, Write};

use anyhow::Result;
use zip::write::SimpleFileOptions;

use crate::plan::mission::{Mission, TRANSIT_M_S};
use crate::plan::site::Site;

const STRAIGHT_AND_STOP: &str = "toPointAndStopWithDiscontinuityCurvature";

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum DjiModel {
    M3e,
    M3t,
    M3m,
    M3d,
    M30,
    M30t,
    M300H20,
    M350H20,
}

impl DjiModel {
    /// DJI's numbers for the drone, its variant and its camera.
    fn codes(self) -> [u32; 3] {
        match self {
            Self::M3e => [77, 0, 66],
            Self::M3t => [77, 1, 67],
            Self::M3m => [77, 2, 68],
            Self::M3d => [91, 0, 80],
            Self::M30 => [67, 0, 52],
            Self::M30t => [67, 1, 53],
            Self::M300H20 => [60, 0, 42],
            Self::M350H20 => [89, 0, 42],
        }
    }
}

/// Elements in DJI's namespace. No user's text goes into them, so nothing needs escaping.
macro_rules! elements {
    ($($name:ident: $value:expr),* $(,)?) => {
        [$(format!("<wpml:{0}>{1}</wpml:{0}>\n", stringify!($name), $value)),*].concat()
    };
}

fn document(site: &Site, mission: &Mission, model: DjiModel, folder: &str) -> String {
    let [drone, variant, camera] = model.codes();
    let config = elements! { missionConfig: elements! {
        flyToWaylineMode: "safely",
        finishAction: "autoLand",
        // The rest of the route is known to be clear; a straight line home may not be allowed.
        exitOnRCLost: "goContinue",
        executeRCLostAction: "goBack",
        takeOffSecurityHeight: format!("{:.2}", mission.waypoints[0].at.z),
        globalTransitionalSpeed: TRANSIT_M_S,
        globalRTHHeight: site.return_height_m().max(20.0),
        droneInfo: elements! { droneEnumValue: drone, droneSubEnumValue: variant },
        payloadInfo: elements! { payloadEnumValue: camera, payloadPositionIndex: 0 },
    }};
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <kml xmlns=\"http://www.opengis.net/kml/2.2\" xmlns:wpml=\"http://www.dji.com/wpmz/1.0.2\">\n\
         <Document>\n{config}<Folder>\n{folder}</Folder>\n</Document>\n</kml>\n"
    )
}

fn heading(mode: &str, heading_deg: f64) -> String {
    elements! {
        waypointHeadingMode: mode,
        waypointHeadingAngle: format!("{heading_deg:.1}"),
        waypointHeadingPathMode: "followBadArc",
    }
}

fn photo(index: usize, pitch_deg: f64) -> String {
    let tilt = elements! {
        gimbalHeadingYawBase: "north",
        gimbalRotateMode: "absoluteAngle",
        gimbalPitchRotateEnable: 1,
        gimbalPitchRotateAngle: format!("{pitch_deg:.1}"),
        gimbalRollRotateEnable: 0,
        gimbalRollRotateAngle: 0,
        gimbalYawRotateEnable: 0,
        gimbalYawRotateAngle: 0,
        gimbalRotateTimeEnable: 0,
        gimbalRotateTime: 0,
        payloadPositionIndex: 0,
    };
    let take = elements! { payloadPositionIndex: 0, fileSuffix: format!("wp{index}"), useGlobalPayloadLensIndex: 1 };
    let action = |id: u32, function: &str, parameters: &str| {
        elements! { actionId: id, actionActuatorFunc: function, actionActuatorFuncParam: parameters }
    };
    elements! { actionGroup: elements! {
        actionGroupId: index,
        actionGroupStartIndex: index,
        actionGroupEndIndex: index,
        actionGroupMode: "sequence",
        actionTrigger: elements! { actionTriggerType: "reachPoint" },
        action: action(0, "gimbalRotate", &tilt),
        action: action(1, "takePhoto", &take),
    }}
}

pub fn bytes(site: &Site, mission: &Mission, model: DjiModel) -> Result<Vec<u8>> {
    let mut template = elements! {
        templateType: "waypoint",
        templateId: 0,
        waylineCoordinateSysParam: elements! { coordinateMode: "WGS84", heightMode: "relativeToStartPoint" },
        autoFlightSpeed: TRANSIT_M_S,
        globalHeight: site.return_height_m(),
        gimbalPitchMode: "usePointSetting",
        globalWaypointHeadingParam: heading("followWayline", 0.0),
        globalWaypointTurnMode: STRAIGHT_AND_STOP,
        globalUseStraightLine: 1,
    };
    let mut route = elements! { templateId: 0, executeHeightMode: "relativeToStartPoint", waylineId: 0, autoFlightSpeed: TRANSIT_M_S };
    for (index, (waypoint, [heading_deg, pitch_deg])) in
        mission.waypoints.iter().zip(super::bearings(mission)).enumerate()
    {
        let (place, height) =
            (site.frame.place(waypoint.at.truncate()), format!("{:.2}", waypoint.at.z));
        let point = format!(
            "<Point><coordinates>{:.8},{:.8}</coordinates></Point>\n",
            place.lon, place.lat
        );
        let shared = elements! {
            // Here a waypoint's speed is for the leg that leaves it.
            waypointSpeed: mission.waypoints.get(index + 1).unwrap_or(waypoint).speed_m_s,
            waypointHeadingParam: heading("smoothTransition", heading_deg),
            waypointTurnParam: elements! { waypointTurnMode: STRAIGHT_AND_STOP, waypointTurnDampingDist: 0 },
            useStraightLine: 1,
        } + &waypoint.photo.map(|_| photo(index, pitch_deg)).unwrap_or_default();
        let edited = elements! {
            index: index,
            ellipsoidHeight: height,
            height: height,
            useGlobalHeight: 0,
            useGlobalSpeed: 0,
            useGlobalHeadingParam: 0,
            useGlobalTurnParam: 0,
            gimbalPitchAngle: format!("{pitch_deg:.1}"),
        };
        let flown = elements! { index: index, executeHeight: height };
        template += &format!("<Placemark>\n{point}{edited}{shared}</Placemark>\n");
        route += &format!("<Placemark>\n{point}{flown}{shared}</Placemark>\n");
    }

    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, folder) in [("wpmz/template.kml", template), ("wpmz/waylines.wpml", route)] {
        archive.start_file(name, SimpleFileOptions::default().compression_level(Some(1)))?;
        archive.write_all(document(site, mission, model, &folder).as_bytes())?;
    }
    Ok(archive.finish()?.into_inner())
}
