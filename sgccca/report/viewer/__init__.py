"""The viewer of people, instant by instant, which the pages of a rig and of runs both hold."""
