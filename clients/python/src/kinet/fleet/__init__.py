"""One task in many repositories, on Temporal. The command is `kinet-fleet`, and it needs `kinet[temporal]`."""
