"""COCO, YOLO and VOC annotations, and how their shapes follow a picture's geometry."""

YOLO, VOC, COCO = EXTENSIONS = ".txt", ".xml", ".json"
# They give a picture's position on a map, so they too follow its geometry.
WORLD_FILES = ".tfw", ".tifw", ".jgw", ".jpgw", ".pgw", ".pngw", ".j2w", ".bpw", ".wld"
# The share of its area that an object must keep, unless the user says otherwise.
MIN_VISIBLE = 0.1
