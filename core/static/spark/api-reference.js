const reference = document.getElementById("reference");
// With a validator, the page would send the schema's address to another site.
SwaggerUIBundle({ domNode: reference, url: reference.dataset.schema, validatorUrl: null });
