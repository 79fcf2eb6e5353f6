"""Reading the results of ckflow, CK, hyperfine and the Arm Compute Library. Nothing in them is executed."""
