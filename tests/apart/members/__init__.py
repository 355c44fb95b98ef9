"""The promises of a full member, written once and run on each harness that declares them."""
