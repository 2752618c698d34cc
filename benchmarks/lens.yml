%YAML:1.0
---
# The camera of the row `rectify`. Its own view keeps the camera matrix, as `cv2.undistort` does.
image_width: 1920
image_height: 1080
camera_matrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 1152, 0, 960, 0, 1152, 540, 0, 0, 1 ]
distortion_coefficients: !!opencv-matrix
   rows: 1
   cols: 5
   dt: d
   data: [ -0.28, 0.07, 0, 0, 0 ]
R1: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 1, 0, 0, 0, 1, 0, 0, 0, 1 ]
P1: !!opencv-matrix
   rows: 3
   cols: 4
   dt: d
   data: [ 1152, 0, 960, 0, 0, 1152, 540, 0, 0, 0, 1, 0 ]
