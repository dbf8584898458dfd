"""What the motion-tracking robots share: their interface, motion clips and files, and batched physics."""
