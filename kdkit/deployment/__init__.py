"""From a trained student to a checked bundle. What runs on the device is in `kdkit.edge`."""
