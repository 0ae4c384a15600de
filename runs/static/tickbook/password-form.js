// Ignores the second click of a double click on a form with a password. When Django sets a password it
// replaces the session cookie, and a browser that dropped the first response would be logged out.
"use strict";
{
  let sentAt = -Infinity;
  document.addEventListener("submit", (event) => {
    if (!event.target.querySelector("[type=password]")) return;
    if (event.timeStamp - sentAt < 5000) event.preventDefault();
    else sentAt = event.timeStamp;
  });
}
