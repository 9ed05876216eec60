"""The handlers of the UI's pages. `routes` imports each module when its page is first visited."""
