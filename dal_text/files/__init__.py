"""Reading a person's texts and labels, from files and from Python objects."""
