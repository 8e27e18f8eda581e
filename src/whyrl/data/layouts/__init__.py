"""The ways in which a record can hold rows, and how each is recognised from its fields."""
