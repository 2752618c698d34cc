"""COCO, YOLO and VOC annotations, and how their shapes follow a picture's geometry."""

YOLO, VOC, COCO = EXTENSIONS = ".txt", ".xml", ".json"
# The share of its area that an object must keep, unless the user says otherwise.
MIN_VISIBLE = 0.1
