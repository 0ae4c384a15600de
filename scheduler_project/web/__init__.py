"""The standalone web server's middleware, login handling, error page and admin site."""
