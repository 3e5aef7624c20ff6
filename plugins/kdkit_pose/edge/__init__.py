"""The device side of pose estimation: `crops` prepares, and `peaks` decodes."""
