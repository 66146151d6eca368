"""What users call. `qwell` exports the public names."""
