from datetime import timedelta

from django.contrib.auth.decorators import login_not_required
from django.http import JsonResponse
from django.views.decorators.csrf import csrf_exempt

import jobs
from shop import tasks
from shop.models import Customer


@login_not_required
@csrf_exempt
def sign_up(request):
    """One transaction, by ATOMIC_REQUESTS."""
    email = request.POST["email"]
    result = tasks.welcome.enqueue(email)
    reminder = jobs.schedule(f"remind:{email}", tasks.remind, args=[email], after=timedelta(hours=24))
    Customer.objects.create(email=email)
    if "fail" in request.POST:
        raise RuntimeError("The payment failed.")
    return JsonResponse({"welcome": result.id, "reminder": reminder.id})
