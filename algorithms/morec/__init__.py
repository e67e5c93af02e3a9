"""MOREC-MOPO, MOPO and MOBILE: offline RL in a learned model. See docs/morec.md."""
