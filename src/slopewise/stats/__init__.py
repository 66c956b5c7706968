"""Standard errors, and the tests and statistics that follow from them."""
