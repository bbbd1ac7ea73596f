"""Calls into other people's scientific packages, each a function of one number near 1.

Each function here imports one package and returns its cases. They were all written before any was
tried, and none was dropped for failing.
"""

import numpy as np

V = np.array([1.0, 2.2, 0.3, 4.0, 2.9])
AXIS = np.array([0.3, -0.5, 0.8])


def ahrs():
    import ahrs
    from ahrs.common import orientation

    q, gyro, gravity = np.array([0.5, 0.5, -0.5, 0.5]), AXIS / 4, np.array([0.2, -0.1, 9.7])
    return {
        "q2R": lambda p: orientation.q2R(q + p * np.eye(4)[0]) @ AXIS * V[:3],
        "rpy2q": lambda p: orientation.rpy2q(AXIS * p)[1:],
        "Madgwick": lambda p: ahrs.filters.Madgwick().updateIMU(q.copy(), gyro * p, gravity)[1:],
        "normal_gravity": lambda p: ahrs.utils.WGS().normal_gravity(45 * p, 1000.0),
    }


def ambiance():
    from ambiance import Atmosphere

    return {
        "density": lambda p: Atmosphere(5000 * p * V).density,
        "viscosity": lambda p: 1e5 * Atmosphere(9000 * p).dynamic_viscosity,
    }


def chemicals():
    import chemicals

    feed, ratios = [0.5, 0.3, 0.2], [1.685, 0.742, 0.532]
    return {
        "Antoine": lambda p: chemicals.Antoine(100 * p, 8.7687, 395.744, -6.469),
        "Lee_Kesler": lambda p: chemicals.Lee_Kesler(400 * p, 617.2, 36e5, 0.299),
        "iapws97_rho": lambda p: chemicals.iapws97_rho(400 * p, 3e6),
        "iapws95_rho": lambda p: chemicals.iapws95_rho(400 * p, 3e6),
        "Wilke": lambda p: chemicals.Wilke([0.05, 0.95], [1.34 * p, 0.95], [64.06, 46.07]),
        "Rachford_Rice": lambda p: chemicals.Rachford_Rice_solution(
            feed, [ratios[0] * (1 + p / 9), *ratios[1:]]
        )[0],
    }


def colour():
    import colour

    xyz, white = np.array([0.2065, 0.1220, 0.0514]), np.array([95.05, 100.0, 108.88])
    return {
        "XYZ_to_Lab": lambda p: colour.XYZ_to_Lab(xyz * p),
        "XYZ_to_sRGB": lambda p: colour.XYZ_to_sRGB(xyz * p),
        "RGB_to_HSV": lambda p: colour.RGB_to_HSV(xyz**p),
        "delta_E": lambda p: colour.delta_E(white * AXIS * p, white / 2, method="CIE 2000"),
        "CIECAM02": lambda p: colour.XYZ_to_CIECAM02(100 * xyz * p, white, 318.31, 20.0).J,
        "planck_law": lambda p: colour.colorimetry.planck_law(V * 1e-6, 5000 * p) / 1e12,
    }


def control():
    import control

    def plant(p):
        return control.ss([[0, 1], [-p, -0.4]], [[0], [1]], [[1, 0]], 0)

    return {
        "tf": lambda p: control.tf([1], [1, p, 2])(1j * V),
        "feedback": lambda p: control.feedback(p * control.tf([1], [1, 1, 2]))(1j),
        "ss": lambda p: plant(p)(2j),
        "step_response": lambda p: control.step_response(plant(p), np.linspace(0, 2, 9)).outputs,
        "ctrb": lambda p: control.ctrb([[p, 1], [2, 3]], [[1], [p]]),
    }


def geographiclib():
    from geographiclib.geodesic import Geodesic

    return {
        "Direct": lambda p: Geodesic.WGS84.Direct(40.6, -73.8, 45 * p, 1e6)["lat2"],
        "Inverse": lambda p: Geodesic.WGS84.Inverse(-41.3 * p, 174.8, 40.9, -5.5)["s12"] / 1e6,
    }


def haversine():
    import haversine

    return {
        "haversine": lambda p: haversine.haversine((45.7 * p, 4.8), (48.8, 2.3)),
        "inverse": lambda p: haversine.inverse_haversine((48.8, 2.3), 500 * p, 1.0),
        "vector": lambda p: haversine.haversine_vector(np.outer(V * p, [1, 2]), np.ones((5, 2))),
    }


def ht():
    import ht

    return {
        "LMTD": lambda p: ht.LMTD(100 * p, 60, 30, 40.2),
        "effectiveness": lambda p: ht.effectiveness_from_NTU(2 * p, 0.7, "counterflow"),
        "crossflow": lambda p: ht.effectiveness_from_NTU(2 * p, 0.7, "crossflow"),
        "Nu_conv_internal": lambda p: ht.Nu_conv_internal(1e5 * p, 1.2),
        "fin_efficiency": lambda p: ht.fin_efficiency_Kern_Kraus(0.0254, 0.057, 4e-4, 200, 58 * p),
    }


def iapws():
    import iapws

    return {
        "liquid": lambda p: iapws.IAPWS97(T=400 * p, P=3).h,
        "steam": lambda p: iapws.IAPWS97(P=p, x=0.5).s,
        "ice": lambda p: iapws._Ice(200 * p, 0.1)["rho"],
    }


def lmfit():
    from lmfit import lineshapes

    return {
        "voigt": lambda p: lineshapes.voigt(V, 1.0, 2.0, p),
        "pearson7": lambda p: lineshapes.pearson7(V, 1.0, 2.0, 1.0, 2 * p),
        "skewed_gaussian": lambda p: lineshapes.skewed_gaussian(V, 1.0, 2.0, p, 0.5),
        "step": lambda p: lineshapes.step(V, 1.0, 2.0, p, form="linear"),
        "lognormal": lambda p: lineshapes.lognormal(V * p, 1.0, 0.5, p),
    }


def numpy_financial():
    import numpy_financial as npf

    return {
        "pmt": lambda p: npf.pmt(0.01 * p, 120, 2000),
        "fv": lambda p: npf.fv(0.01 * p * V, 12, -100, -100),
        "npv": lambda p: npf.npv(0.05 * p, V),
        "irr": lambda p: npf.irr([-100 * p, 39, 59, 55, 20]),
        "rate": lambda p: npf.rate(10, 0, -3500 * p, 10000),
        "ipmt": lambda p: npf.ipmt(0.01 * p, np.arange(1, 5), 12, 2500),
    }


def psychrolib():
    import psychrolib

    psychrolib.SetUnitSystem(psychrolib.SI)
    return {
        "vapour_pressure": lambda p: psychrolib.GetSatVapPres(25 * p),
        "dew_point": lambda p: psychrolib.GetTDewPointFromRelHum(25 * p, 0.6),
        "enthalpy": lambda p: psychrolib.GetMoistAirEnthalpy(25 * p, 0.01),
    }


def pykalman():
    from pykalman import KalmanFilter

    def model(p):
        return KalmanFilter([[1, 1], [0, 1]], [[1, 0]], p * np.eye(2), [[1.0]])

    return {
        "filter": lambda p: model(p).filter(V)[0],
        "smooth": lambda p: model(p).smooth(V)[0],
        "loglikelihood": lambda p: model(p).loglikelihood(V),
    }


def pymap3d():
    import pymap3d
    from pymap3d import vincenty

    return {
        "geodetic2ecef": lambda p: pymap3d.geodetic2ecef(42 * p, -82, 200)[0] / 1e6,
        "ecef2geodetic": lambda p: pymap3d.ecef2geodetic(6.6e5, -4.7e6 * p, 4.2e6)[0],
        "aer2enu": lambda p: pymap3d.aer2enu(33 * p * V, 70, 1000)[0],
        "geodetic2aer": lambda p: pymap3d.geodetic2aer(42 * p, -81, 9e3, 42, -82, 200)[0],
        "vdist": lambda p: vincenty.vdist(10 * p, 20, 30, 40)[0] / 1e6,
    }


def pyquaternion():
    from pyquaternion import Quaternion

    def turn(p):
        return Quaternion(axis=AXIS, angle=p)

    return {
        "rotate": lambda p: turn(p).rotate(V[:3])[0],
        "product": lambda p: (turn(p) * Quaternion(1, 2, p, 4)).elements[1:],
        "slerp": lambda p: Quaternion.slerp(turn(p), Quaternion(0, 1, 0, 0), 0.3).elements[1:],
        "yaw_pitch_roll": lambda p: turn(p).yaw_pitch_roll,
    }


def sgp4():
    from sgp4.model import Satrec

    def position(p):
        satellite = Satrec()
        satellite.sgp4init(1, "i", 5, 25000.0, 3e-5, 0.0, 0.0, 0.1 * p, 5.8, 0.6, 0.3, 0.047, 6.1)
        return satellite.sgp4_tsince(100.0)[1]

    return {"position": position}


def spatialmath():
    import spatialmath
    from spatialmath import base

    return {
        "rpy2r": lambda p: base.rpy2r(p, 0.2, 0.3)[0, 1],
        "trexp": lambda p: base.trexp(np.arange(6) * p / 9)[:3, 3],
        "trlog": lambda p: base.trlog(base.rotx(p) @ base.roty(0.3), twist=True),
        "SE3": lambda p: (spatialmath.SE3.Rx(p) * spatialmath.SE3(1, 2, p)).t,
        "UnitQuaternion": lambda p: spatialmath.UnitQuaternion.RPY([p, 0.2, 0.3]).v,
    }


def transforms3d():
    from transforms3d import affines, axangles, euler, quaternions

    def rotation(p):
        return euler.euler2mat(p, 0.2, 0.3)

    return {
        "mat2euler": lambda p: euler.mat2euler(rotation(p), "rzyz"),
        "axangle2mat": lambda p: axangles.axangle2mat(AXIS, p)[0, 1],
        "mat2quat": lambda p: quaternions.mat2quat(rotation(p))[1:],
        "mat2axangle": lambda p: axangles.mat2axangle(rotation(p))[1],
        "decompose": lambda p: affines.decompose(affines.compose(AXIS, rotation(p), V[:3] * p))[2],
    }


def utm():
    import utm

    return {
        "from_latlon": lambda p: utm.from_latlon(51.2 * p, 7.5)[1] / 1e6,
        "to_latlon": lambda p: utm.to_latlon(340000 * p + V, 5710000 + V, 32, "U")[1],
    }


def windpowerlib():
    from windpowerlib import density, power_output, wind_speed

    return {
        "profile": lambda p: wind_speed.logarithmic_profile(V, 10, 100, 0.15 * p),
        "density": lambda p: density.barometric(101325 + V, 0, 100, 280 * p),
        "power_curve": lambda p: power_output.power_curve(V * p, np.arange(6), np.arange(6) ** 3),
    }


# Each package's cases, with the other packages that they run through.
PACKAGES = {
    ahrs: (),
    ambiance: (),
    chemicals: ("fluids",),
    colour: (),
    control: (),
    geographiclib: (),
    haversine: (),
    ht: ("fluids",),
    iapws: (),
    lmfit: (),
    numpy_financial: (),
    psychrolib: (),
    pykalman: (),
    pymap3d: (),
    pyquaternion: (),
    sgp4: (),
    spatialmath: (),
    transforms3d: (),
    utm: (),
    windpowerlib: (),
}
