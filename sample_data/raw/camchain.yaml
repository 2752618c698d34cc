cam0:
  camera_model: pinhole
  intrinsics: [430.0, 431.0, 243.5, 157.0]
  distortion_model: radtan
  distortion_coeffs: [-0.28, 0.07, 0.0, 0.0]
  resolution: [480, 320]
cam1:
  camera_model: pinhole
  intrinsics: [434.0, 434.5, 236.0, 163.5]
  distortion_model: radtan
  distortion_coeffs: [-0.27, 0.06, 0.0, 0.0]
  resolution: [480, 320]
  T_cn_cnm1:
  - [0.999887502109, 0.014996437719, -0.000299968751, -0.159982000337]
  - [-0.014999437506, 0.999687531275, -0.019996416886, 0.002399910001]
  - [0.0, 0.019998666693, 0.999800006667, 0.0]
  - [0.0, 0.0, 0.0, 1.0]
