"""Run JavaScript in V8, in a worker process. The sandbox knows no tool and no model.

A program advances in steps. Each step hands it some results, lets it run until it has to wait, and
brings back the calls and output that it queued meanwhile. JavaScript never calls into Python, so a
thousand parallel calls cross the boundary once, and the same steps always give the same program.
"""
