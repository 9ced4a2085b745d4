"""flex-deployer."""
