"""The backends that run on the device, one for each deployer."""
