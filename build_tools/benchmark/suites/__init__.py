"""Each family of suites has three modules, since each step needs other libraries.

`cases.build(suite, folder)` builds the bundles, `jobs.plan(suite, folder, text)` lists what to time, and
`report.sections(results)` gives the parts of the docs by name.
"""
