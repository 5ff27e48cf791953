"""The frozen values that the rest of the code passes around and stores."""
