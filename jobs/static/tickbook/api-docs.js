// Starts Swagger UI. Its requests use the token given under Authorize, or else the console's login.
const page = document.getElementById("api");
const { schema, csrf } = page.dataset;

SwaggerUIBundle({
  domNode: page,
  url: schema,
  deepLinking: true,
  validatorUrl: null, // By default it asks a public service for a badge.
  requestInterceptor(request) {
    if (!request.headers.Authorization) request.headers["X-CSRFToken"] = csrf;
    return request;
  },
});
