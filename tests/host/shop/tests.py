from django.core.management import call_command
from django.test import TransactionTestCase

from shop import tasks
from shop.models import Customer


class WelcomeTest(TransactionTestCase):
    def test_the_task_sees_the_tests_customer(self):
        Customer.objects.create(email="only-in-the-test@example.com")
        result = tasks.welcome.enqueue("only-in-the-test@example.com")
        call_command("run_worker", "--once")
        result.refresh()
        assert result.return_value == "Welcome, only-in-the-test@example.com"
