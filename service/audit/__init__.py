"""The former names of the modules in `wmdp.audit`."""
