"""The tutorial models as recipes, and the command that runs them all."""
