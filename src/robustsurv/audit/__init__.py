"""Our side of the checks against auto_LiRPA. Its side is the folder audit/, in an environment of its own."""
