"""Each module computes one section of the page; the template of the same name shows it."""
