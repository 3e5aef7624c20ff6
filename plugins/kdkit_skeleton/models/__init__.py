"""Networks on `[batch, channels, frames, joints, people]`: coordinates first, and last whether the joint was seen."""
