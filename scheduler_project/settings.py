import environ

env = environ.Env()

SECRET_KEY = env("SECRET_KEY", default="development")
DATABASES = {"default": env.db("DATABASE_URL", default="sqlite://:memory:")}
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "django_tasks", "runs", "jobs"]
USE_TZ = True
TIME_ZONE = "UTC"
