"""Making and stepping tasks, and their spaces to and from flat arrays."""
