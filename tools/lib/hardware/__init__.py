"""tools/hardware-check. It must run on Python 3.10, which Ubuntu 22.04 has, so it does not use the rig."""
