# Deployments for a team's own Prefect. Copy this file, put your job in `parameters`, and run
#     prefect worker start --pool regpipe --type process
#     prefect deploy --all --prefect-file flows/prefect.yaml
name: regpipe

# Nothing is fetched: the worker imports the flows from its installed regpipe.
pull: []

definitions:
  work_pool: &work_pool
    name: regpipe
    job_variables:
      env:
        DO_NOT_TRACK: "1"

deployments:
  - name: flights
    entrypoint: regpipe.flows.fit.fit
    work_pool: *work_pool
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    schedules:
      - cron: "0 6 * * *"
        timezone: America/New_York
    # A worker starts each run in an empty folder, so paths must be absolute, or URLs.
    parameters:
      name: flights
      data: "{{ $PWD }}/data/flights"
      formula: arr_delay ~ dep_delay + distance + carrier + origin + C(hour)
      where: hour >= 6 AND dep_delay < 300
      out: "{{ $PWD }}/out/flights"
      timezone: America/New_York

  # These two have no schedule: start them from the UI's form.
  - name: predict
    entrypoint: regpipe.flows.predict.predict
    work_pool: *work_pool

  - name: study
    entrypoint: regpipe.flows.study.study
    work_pool: *work_pool
    parameters:
      out: "{{ $PWD }}/out/study"
