"""How finely a model's surface is sampled. The sampler and the kernels that read its tables share these."""

TARGET_TRIANGLES = 1024  # drawn from each target of a hit
SKIN_SAMPLES = 96  # of the foremost skin, from each of six sides
PROFILE_SAMPLES = 36  # across the front, the rear and each side
BODY_POINTS, UNIT_POINTS = 16384, 512  # by area over the whole skin, and over each pane and part
PANE_GRID = 32  # cells along each edge of a pane's map
