release: livegate migrate
web: livegate web
worker: livegate worker
scheduler: livegate scheduler
