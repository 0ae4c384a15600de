"""The overview page, which tells whether anything in the user's teams needs attention."""
