"""Values in and out: validating input, keeping text storable, and formatting for programs and for people."""
