"""The `tensorrt` deployer: what is checked here. What runs on the board is in `edge/tensorrt_backend`."""
