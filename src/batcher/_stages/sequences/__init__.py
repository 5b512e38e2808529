"""The stages for sequences: windows of rows, batches by length, and packed rows."""
