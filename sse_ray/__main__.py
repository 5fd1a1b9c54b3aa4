from sse_ray.cli import main

main()
