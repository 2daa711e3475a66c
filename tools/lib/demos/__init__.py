"""One module for each demo that tools/demo offers, and the stage that they share."""
